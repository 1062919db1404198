"""The CUDA tests and the GPU benchmarks. They need only the packages in `bare_host.PACKAGES`."""
