"""run_onnx.py FILE.onnx... checks each file, and runs it in ONNX Runtime.

It has a Python of its own, which onnx_runtime.py finds. The inputs are in FILE.in.npz, if the model
has any. It writes the outputs to FILE.out.npz, and what the file says of itself to FILE.json.
"""

import json
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime


def run(file: Path) -> None:
    onnx.checker.check_model(file, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(file, options, providers=["CPUExecutionProvider"])
    inputs = dict(np.load(file.with_suffix(".in.npz"))) if session.get_inputs() else {}
    names = [port.name for port in session.get_outputs()]
    outputs = dict(zip(names, session.run(None, inputs), strict=True))
    alone = session.run(None, {name: rows[-1:] for name, rows in inputs.items()})
    outputs |= {f"{name} alone": rows for name, rows in zip(names, alone, strict=True)}
    np.savez(file.with_suffix(".out.npz"), **outputs)

    graph = onnx.load(file, load_external_data=False).graph
    facts = {
        "inputs": {port.name: port.shape for port in session.get_inputs()},
        "outputs": {port.name: port.shape for port in session.get_outputs()},
        "metadata": session.get_modelmeta().custom_metadata_map,
        "ops": [node.op_type for node in graph.node],
        "tensors": {tensor.name: list(tensor.dims) for tensor in graph.initializer},
    }
    file.with_suffix(".json").write_text(json.dumps(facts))


for argument in sys.argv[1:]:
    print(argument, file=sys.stderr)
    run(Path(argument))
