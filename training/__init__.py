"""Makes the weights that pyhalide ships, from timings of random pipelines."""
