"""A saved model as one ONNX file, from raw columns to score and prediction."""
