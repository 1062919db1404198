format: 1
name: iBean
about: About 1,300 field photographs of bean leaves in 3 classes, with a published split.
credit: Makerere AI Lab, labelled by the National Crops Resources Research Institute, Uganda. MIT.
get: >-
  Download the parquet files of https://huggingface.co/datasets/AI-Lab-Makerere/beans into the
  folder ibean beside this file.
sources:
  - path: ibean
