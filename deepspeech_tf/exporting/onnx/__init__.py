"""Writing a model for ONNX Runtime and sherpa-onnx."""
