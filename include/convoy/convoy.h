// PUBLIC API. A program that is convoy with layers of your own; see docs/jobs.md.
//
// This header and layer.h are the whole API: code that uses what they describe will compile with
// later releases. All other headers may change.
#pragma once

#include <cstring>
#include <limits>

#include "convoy/api/layer_definition.h"
#include "convoy/layer.h"

namespace convoy {

/// What any CustomLayer converts to.
class AnyCustomLayer {
 private:
  template <class Functor>
  friend class CustomLayer;
  friend int run(int argc, char** argv, const std::vector<AnyCustomLayer>& layers);

  explicit AnyCustomLayer(LayerDefinition definition) : definition_(std::move(definition)) {}

  LayerDefinition definition_;
};

/// Does all that the program `convoy` does, where jobs can also name `layers`. Call it once, from
/// main(), and return its result. It reports errors itself.
int run(int argc, char** argv, const std::vector<AnyCustomLayer>& layers);

inline int run(int argc, char** argv) {
  return run(argc, argv, {});
}

/// A layer that applies `Functor` (see layer.h) to each element. In CMake, convoy_add_layer() must
/// name the functor.
template <class Functor>
class CustomLayer {
 public:
  /// Job files name it as `type`. Use a-z, 0-9, _ and dots.
  explicit CustomLayer(const std::string& type)
      : definition_{type, &compiled_by_convoy_add_layer<Functor>(), {}, {}, {}} {
    definition_.functor.resize(sizeof defaults_);
    if constexpr (!std::is_empty_v<Functor>) {
      std::memcpy(definition_.functor.data(), &defaults_, sizeof defaults_);
    }
  }

  /// Declares the functor's next argument after its inputs: a trained tensor "<layer>.<name>", with
  /// a value for each channel. They all begin at the job's key `name`, or else at `start`.
  CustomLayer& parameter(const std::string& name, double start) {
    definition_.parameters.push_back({name, start});
    return *this;
  }

  /// Lets the job's `key` set a member of the functor, within a range that includes its ends. The
  /// default is what the member is initialised with.
  CustomLayer& option(const std::string& key, float Functor::*member,
                      double lowest = std::numeric_limits<float>::lowest(),
                      double highest = std::numeric_limits<float>::max()) {
    return add_option(key, defaults_.*member, lowest, highest);
  }
  CustomLayer& option(const std::string& key, int Functor::*member,
                      int lowest = std::numeric_limits<int>::lowest(),
                      int highest = std::numeric_limits<int>::max()) {
    return add_option(key, defaults_.*member, lowest, highest);
  }
  CustomLayer& option(const std::string& key, bool Functor::*member) {
    return add_option(key, defaults_.*member, 0, 1);
  }

  operator AnyCustomLayer() const { return AnyCustomLayer(definition_); }

 private:
  /// `member` lies in defaults_.
  template <class Member>
  CustomLayer& add_option(const std::string& key, const Member& member, double lowest,
                          double highest) {
    const auto offset = static_cast<size_t>(reinterpret_cast<const char*>(&member) -
                                            reinterpret_cast<const char*>(&defaults_));
    definition_.options.push_back({key, offset, member, lowest, highest});
    return *this;
  }

  Functor defaults_{};
  LayerDefinition definition_;
};

}  // namespace convoy
