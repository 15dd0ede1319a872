"""A model as one ONNX file. Only `export` imports this, since it needs the extra `[onnx]`."""
