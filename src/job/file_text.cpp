// Writing a job file.
#include "convoy/job/job.h"

namespace convoy {
namespace {

constexpr size_t most_line_length = 100;

/// The lines of the comment for `key`, if it has one.
std::string comment_text(const JobComments& comments, const std::string& key) {
  const auto found = comments.find(key);
  if (found == comments.end()) return "";
  // A comment may quote the user, and a line break there would start a line of TOML.
  const std::string& comment = found->second;
  std::vector<std::string> lines{"#"};
  for (const std::string& word :
       split(has_control_character(comment) ? to_json(comment) : comment, ' ')) {
    if (lines.back().size() + word.size() >= most_line_length) lines.emplace_back("#");
    lines.back() += ' ' + word;
  }
  return join(lines, "\n") + '\n';
}

/// A table that has a comment and is too long for one line follows under a heading of its own.
std::string table_text(const std::string& title, const Tree& table, const JobComments& comments) {
  std::string text = fmt::format("[{}]\n", title);
  std::string subtables;
  for (const std::string& key : table.keys()) {
    const Tree& value = table.at(key);
    const std::string dotted = fmt::format("{}.{}", title, key);
    const std::string comment = comment_text(comments, dotted);
    if (key == "layers" || key == "modules") {
      text += comment + key + " = [\n";
      for (const Tree& layer : value.items()) text += fmt::format("  {},\n", inline_toml(layer));
      text += "]\n";
      continue;
    }
    const std::string line = fmt::format("{} = {}\n", key, inline_toml(value));
    if (!comment.empty() && value.is(Tree::Kind::table) && line.size() > most_line_length) {
      subtables += '\n' + comment + table_text(dotted, value, comments);
    } else {
      text += comment + line;
    }
  }
  return text + subtables;
}

}  // namespace

// TOML's scalars are written like JSON's.
std::string inline_toml(const Tree& value) {
  const bool is_table = value.is(Tree::Kind::table);
  if (!is_table && !value.is(Tree::Kind::list)) return to_json(value);
  std::vector<std::string> parts;
  for (size_t i = 0; i < value.items().size(); ++i) {
    parts.push_back((is_table ? value.keys()[i] + " = " : "") + inline_toml(value.items()[i]));
  }
  return is_table ? fmt::format("{{ {} }}", join(parts)) : fmt::format("[{}]", join(parts));
}

std::string job_file_text(const Tree& file, const JobComments& comments) {
  std::string header;
  std::string tables;
  for (const std::string& key : file.keys()) {
    const Tree& value = file.at(key);
    if (key == "networks" || key == "blocks") {
      for (const std::string& name : value.keys())
        tables += '\n' + table_text(fmt::format("{}.{}", key, name), value.at(name), comments);
    } else if (value.is(Tree::Kind::table)) {
      tables += '\n' + table_text(key, value, comments);
    } else {
      header += fmt::format("{} = {}\n", key, inline_toml(value));
    }
  }
  return header + tables;
}

}  // namespace convoy
