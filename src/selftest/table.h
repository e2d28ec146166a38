// What the rows of the table of cases are written with.
#pragma once

#include "convoy/selftest/cases.h"
#include "verdict.h"

namespace convoy::selftest {

/// Random ops draw as in a job with this seed, as tools/python/draws.py does.
constexpr uint64_t case_seed = 7;
/// They draw for this step and these samples, as tools/python/op_fixtures.py does.
constexpr kernels::SlotInfo case_slot{.step = 5, .first_sample = 32};

/// Random floats that get a gradient.
Input floats(const Shape& shape, double low = -1, double high = 1);
/// Random floats that get none.
Input constants(const Shape& shape, double low = -1, double high = 1);
/// Labels or tokens below `count`, in no order. Some are padding, as is all of the last sample.
Input labels(const Shape& shape, int64_t count);
/// Random stored pixels, from black to the type's white.
Input pixels(const Shape& shape, DType type);
/// `case_slot`, for an op that draws.
Input slot_info();

/// Each method adds a row, and returns it so that its options can be set. A row's name is its
/// title, whose first word names the op, and the shape of its first input.
struct Table {
  std::vector<Case> rows;

  /// One op, applied to the inputs in their order.
  Case& op(const std::string& title, std::vector<Input> inputs, const OpPtr& op,
           std::string pytorch);
  /// Any chain of ops.
  Case& ops(const std::string& title, std::vector<Input> inputs, Recipe recipe,
            std::string pytorch);

  /// One layer with its keys, or the items of a list of layers, in a job file's TOML. These need no
  /// expression, since tools/python/networks.py knows the layers.
  Case& layer(const std::string& type, const Input& x, const std::string& keys = "");
  Case& layers(const std::string& title, const Input& x, const std::string& list);

  /// Loads and normalises stored images, with these keys of [data.augment].
  Case& images(const std::string& title, const Input& stored, const std::string& keys);
};

void add_recipe_cases(Table& t);
void add_target_cases(Table& t);
void add_signal_cases(Table& t);
void add_sequence_cases(Table& t);
void add_recurrent_state_cases(Table& t);
void add_tensor_cases(Table& t);
void add_elementwise_cases(Table& t);
void add_attention_cases(Table& t);
void add_norm_cases(Table& t);
void add_transformer_cases(Table& t);
void add_update_cases(Table& t);

// PyTorch's float64 results for the table of cases, which tools/make-fixtures stores in
// tests/fixtures/op_results.bin and the build embeds.
//
// Whole results would take megabytes, so each output is stored as a count sketch: its elements are
// dealt in turn to some buckets, and each bucket keeps their sum, taken with pseudo-random signs. A
// wrong element moves its bucket's sum by just its own error, wherever it is. A bucket has at most
// 32 elements, so their rounding errors add little, and in a small output it has one.

/// For each of a case's outputs in fp32, returns the largest error of a bucket, over the output's
/// largest value. Throws Error if the case has no stored results.
std::vector<double> errors_against_pytorch(const Case& row, const std::vector<Floats>& outputs);

}  // namespace convoy::selftest
