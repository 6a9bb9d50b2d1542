"""From TensorFlow to ONNX, for the export and for the frozen pass.

graph.py converts a graph whose weights are inputs, and weights.py then stores them as floats or as
int8. So the converter meets no limit of size, and the quantiser cannot mistake the front end's
matrices or the padding's bias for weights.
"""
