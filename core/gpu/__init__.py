"""The Bi-LSTM encoder on an NVIDIA GPU. Its modules need the `gpu` extra."""
