// The most that input may ask for, so that a damaged or hostile file cannot exhaust memory, the
// stack or patience. Each lies well above real use. docs/format-reference.md has a row for each.
#pragma once

#include <cstdint>

namespace convoy::input_limit {

// Job files and site profiles.
constexpr int64_t toml_file_bytes = 16 << 20;
constexpr int64_t toml_values = 1'000'000;
constexpr int64_t toml_table_keys = 1000;
constexpr int64_t toml_string_bytes = 64 << 10;
constexpr int64_t toml_depth = 32;  ///< Of brackets, and of the parts of a dotted key.
constexpr int64_t block_depth = 32;
constexpr int64_t layers = 10'000;
constexpr int64_t layer_inputs = 1000;
constexpr int64_t layer_name_bytes = 1000;
constexpr int64_t expanded_job_bytes = 128 << 20;
constexpr int64_t program_nodes = 100'000;
constexpr int64_t recurrent_steps = 1'000'000;  ///< Each takes about 3 KiB of commands.
constexpr int64_t sweep_points = 1000;          ///< Slurm's usual largest array.
constexpr int64_t sweep_keys = 100;
constexpr int64_t duration_years = 100;

// Samples.
constexpr int64_t image_pixels = 100'000'000;
constexpr int64_t sample_values = 1'000'000'000;
constexpr int64_t channels = 1'000'000;      ///< Also for each axis of synthetic data.
constexpr int64_t array_rows = 100'000'000;  ///< For `convert`, which lists each in memory.
constexpr int64_t dataset_rows = 1'000'000'000;
constexpr int64_t jpeg_scans = 500;
constexpr int64_t captions_per_image = 1000;

// Texts and tokenizers.
constexpr int64_t word_bytes = 1 << 20;
constexpr int64_t vocabulary = 100'000'000;
constexpr int64_t unbroken_text_bytes = 16 << 20;  ///< Merging takes some 30 times as much.
constexpr int64_t marks_in_a_row = 1000;           ///< NFC sorts them in quadratic time.
constexpr int64_t record_bytes = 64 << 20;
constexpr int64_t tokenizer_file_bytes = 64 << 20;
constexpr int64_t tokenizer_tokens = 1'000'000;
constexpr int64_t tokenizer_steps = 16;
constexpr int64_t added_token_bytes = 256;

// Files that are read whole.
constexpr int64_t picture_file_bytes = int64_t{1} << 30;
constexpr int64_t tiff_file_bytes = int64_t{8} << 30;
constexpr int64_t side_file_bytes = int64_t{1} << 30;
constexpr int64_t list_file_bytes = 16 << 20;
constexpr int64_t table_columns = 65'536;

// Folders and archives.
constexpr int64_t folder_depth = 32;
constexpr int64_t links_to_folder = 100;
constexpr int64_t member_name_bytes = 4096;
constexpr int64_t expansion = 5000;  ///< gzip reaches 1,032, even on zeros.
constexpr int64_t unchecked_archive_bytes = int64_t{1} << 30;

// Headers.
constexpr int64_t npy_header_bytes = 1 << 20;
constexpr int64_t npy_axes = 64;
constexpr int64_t nifti_header_bytes = 32 << 20;
constexpr int64_t safetensors_header_bytes = 100'000'000;  ///< The format's own.
/// Of a job's modules without their parameters. As base64, they must fit a safetensors header.
constexpr int64_t stored_graph_bytes = 64 << 20;
constexpr int64_t json_values = 2'000'000;
constexpr int64_t json_depth = 64;

// PyTorch modules.
constexpr int64_t pt2_json_bytes = 256 << 20;
constexpr int64_t pt2_axes = 64;
constexpr int64_t pt2_repeated_values =
    100'000'000;                              ///< Of a tensor whose strides repeat elements.
constexpr int64_t constant_values = 1 << 27;  ///< Of one tensor that is computed on the host.
constexpr int64_t folded_values = 1 << 29;    ///< Of all those in one pass.
constexpr int64_t views_of_views = 200;
constexpr int64_t pt2_compact_bytes = int64_t{4} << 30;

// HDF5.
constexpr int64_t hdf5_list_values = 1 << 22;
constexpr int64_t hdf5_list_bytes = 256 << 20;
constexpr int64_t hdf5_searched_objects = 100'000;
constexpr int64_t hdf5_group_depth = 64;

}  // namespace convoy::input_limit
