#pragma once

#include "convoy/session/export.h"

namespace convoy {

/// export_model() for the format "onnx".
ExportResult export_onnx(const ExportOptions& options);

}  // namespace convoy
