// The names of LoRA's variables. Each is the name of the adapted nn.Linear, such as
// "blocks.0.attention.q_proj", and one of these suffixes.
#pragma once

namespace convoy {

constexpr const char* lora_a_suffix = ".lora_A.weight";  ///< [rank, in].
constexpr const char* lora_b_suffix = ".lora_B.weight";  ///< [out, rank].

/// [1], alpha / rank. It is state that no program reads. Checkpoints save it, so that the adapters
/// can be merged without reading the job.
constexpr const char* lora_scale_suffix = ".lora_scale";

}  // namespace convoy
