"""The Numba back end: one fused kernel for each numeric function.

`splitting` breaks the equations into simple ones and `schedule` groups those into loop nests.
`storage` places their tensors, `loops` and `copies` write vector code for each, and `driver`
runs them over blocks of samples. `native` has Numba compile the result, and keeps it on disk.
"""
