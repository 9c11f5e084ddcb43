"""Training of integer models on labelled records. torch and TensorFlow load only when a network is fitted."""
