// Where a node comes from, by the stack of modules and the traceback that the exporter records.
#include "convoy/base/text.h"
#include "schema.h"

namespace convoy::pt2 {
namespace {

struct ModuleCall {
  std::string path;
  std::string class_name;
};

/// The text has "key,path,class" for each module from the outermost on, with ";" between them.
std::vector<ModuleCall> parse_module_stack(const std::string& text) {
  std::vector<ModuleCall> calls;
  for (const std::string& call : split(text, ';')) {
    const std::vector<std::string> parts = split(call, ',');
    if (parts.size() < 3 || parts.back().starts_with("_empty_nn_module_stack")) continue;
    calls.push_back({parts[parts.size() - 2], parts.back()});
  }
  return calls;
}

struct TracebackFrame {
  std::string file;  ///< Without its folders.
  int64_t line = 0;
  bool is_pytorchs = false;
  std::string code;
};

/// From the outermost on. The exporter keeps only the frames of functions named forward.
std::vector<TracebackFrame> parse_traceback(const std::string& text) {
  constexpr std::string_view before_file = "File \"";
  constexpr std::string_view before_line = "\", line ";
  std::vector<TracebackFrame> frames;
  for (const std::string& whole : split(text, '\n')) {
    const std::string_view line = trim(whole);
    const size_t end = line.find(before_line, before_file.size());
    if (!line.starts_with(before_file) || end == std::string_view::npos) {
      if (!frames.empty()) frames.back().code += line;
      continue;
    }
    const std::string_view file = line.substr(before_file.size(), end - before_file.size());
    frames.push_back({std::string(file.substr(file.find_last_of("/\\") + 1)),
                      leading_integer(line.substr(end + before_line.size())),
                      contains(file, "-packages/torch/") || file.starts_with("torch/")});
  }
  return frames;
}

/// Whether a line names a method forward, and not only one such as forward_features.
bool names_forward(const std::string& code) {
  return contains(code, ".forward(") || contains(code, ".forward,") || contains(code, ".forward)");
}

/// The innermost frame outside PyTorch, or else the innermost. There must be one.
const TracebackFrame& source_of(const std::vector<TracebackFrame>& frames) {
  const auto own = std::find_if(frames.rbegin(), frames.rend(),
                                [](const TracebackFrame& frame) { return !frame.is_pytorchs; });
  return own == frames.rend() ? frames.back() : *own;
}

std::string short_traceback(const std::string& text) {
  const std::vector<TracebackFrame> frames = parse_traceback(text);
  if (frames.empty()) return "";
  const TracebackFrame& source = source_of(frames);
  return fmt::format("File \"{}\", line {}", source.file, source.line);
}

/// The JSON string that `json` starts with, in its quotes.
std::string_view leading_string(std::string_view json) {
  size_t end = 1;
  while (end < json.size() && json[end] != '"') end += json[end] == '\\' ? 2 : 1;
  return json.substr(0, end + 1);
}

/// A Function's forward() is a frame that no module accounts for. So is a call such as
/// super().forward(), which its caller's line shows.
bool is_in_function(const std::vector<TracebackFrame>& own_frames,
                    const std::vector<ModuleCall>& calls) {
  const auto is_own = [](const ModuleCall& call) { return !call.class_name.starts_with("torch."); };
  int64_t unexplained = std::ssize(own_frames) - std::ranges::count_if(calls, is_own);
  for (size_t i = 0; i + 1 < own_frames.size(); ++i) {
    if (names_forward(own_frames[i].code)) --unexplained;
  }
  return unexplained > 0 && own_frames.size() > 1;
}

}  // namespace

void locate_node(const Tree& metadata, Node& node) {
  const std::vector<ModuleCall> calls = parse_module_stack(metadata.text_or("nn_module_stack", ""));
  if (!calls.empty()) {
    node.module = calls.back().path;
    node.module_class = calls.back().class_name;
  }
  const std::vector<TracebackFrame> frames = parse_traceback(metadata.text_or("stack_trace", ""));
  const std::vector<TracebackFrame> own =
      filtered(frames, [](const TracebackFrame& frame) { return !frame.is_pytorchs; });
  if (!frames.empty()) {
    const TracebackFrame& source = source_of(frames);
    node.source = fmt::format("{}:{}", source.file, source.line);
  }
  if (!calls.empty()) node.is_in_function = is_in_function(own, calls);
  // A reentrant checkpoint is a Function of PyTorch's own, whose export runs under no_grad.
  node.is_in_function |= std::ranges::any_of(frames, [](const TracebackFrame& frame) {
    return frame.is_pytorchs && frame.file == "checkpoint.py";
  });
}

// It works on the text, since a Tree of a large graph takes ten times the memory.
std::string with_short_tracebacks(std::string_view json) {
  std::string result;
  bool is_traceback = false;
  for (size_t quote = json.find('"'); quote != std::string_view::npos; quote = json.find('"')) {
    const std::string_view before = json.substr(0, quote);
    const std::string_view string = leading_string(json.substr(quote));
    result += before;
    if (is_traceback && trim(before) == ":") {
      result += to_json(short_traceback(parse_json(string, "a traceback").text()));
    } else {
      result += string;
    }
    is_traceback = string == R"("stack_trace")";
    json.remove_prefix(quote + string.size());
  }
  return result += json;
}

}  // namespace convoy::pt2
