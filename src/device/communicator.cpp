#include "convoy/device/communicator.h"

#include <algorithm>

namespace convoy {

std::vector<std::string> all_gather_text(Communicator& communicator, const std::string& mine) {
  const std::vector<int64_t> lengths = all_gather(communicator, static_cast<int64_t>(mine.size()));
  const int64_t longest = *std::max_element(lengths.begin(), lengths.end());
  std::string padded = mine;
  padded.resize(longest);
  std::string all(longest * lengths.size(), '\0');
  communicator.all_gather(padded.data(), all.data(), longest);

  std::vector<std::string> texts;
  for (size_t rank = 0; rank < lengths.size(); ++rank) {
    texts.push_back(all.substr(rank * longest, lengths[rank]));
  }
  return texts;
}

std::string broadcast_text(Communicator& communicator, std::string text) {
  const int64_t length = broadcast(communicator, std::ssize(text));
  text.resize(length);
  communicator.broadcast(text.data(), length);
  return text;
}

}  // namespace convoy
