"""The dense engine: convolutions and linear, layer-norm and activation layers, compiled for CPUs.

It is an accelerator for a short, closed list of layers. Anything else runs in torch.

Activations are held as (features, batch). That way BLAS reads torch's weights as they lie, both
forwards and backwards, and layer norm sums down columns, which needs no shuffles.
"""
