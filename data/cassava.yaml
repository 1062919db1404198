format: 1
name: Cassava leaf disease
about: 21,397 field photographs in 5 classes.
credit: Makerere AI Lab and the National Crops Resources Research Institute, Uganda.
get: >-
  Accept the rules at https://www.kaggle.com/competitions/cassava-leaf-disease-classification
  and unpack its download as the folder cassava beside this file.
sources:
  - path: cassava/train.csv
