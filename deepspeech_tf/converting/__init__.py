"""From TensorFlow to ONNX, for an export and for a frozen encoder's pass over a corpus."""
