"""The engines that run a network: compiled dense passes, autograd, and CUDA graphs."""
