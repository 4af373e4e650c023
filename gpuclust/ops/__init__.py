"""The primitives that algorithms are written over, and the choice of back end.

`portable/` defines each primitive, in the array API alone. `cpu/` and `cuda/` have the same files,
whose classes override it with kernels. `choice.back_end` gives an `Ops`, which hands them out.
"""
