"""The `likelihood` refinement: a local maximum-likelihood embedding of eq. 1.

Distances are in units of λ/2, so a link has probability C·e^−distance. The kernels use only
IEEE 754's exactly rounded operations, in source order, so no result depends on the vector width.
"""
