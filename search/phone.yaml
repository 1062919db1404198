# Models for a phone: small, and with the Pareto front of score against arithmetic.
# Export a point of it with: landrace export RUN --candidate ID --to DIR --int8
budget: 1h
max_parameters: 3M
max_macs: 600M
minimize: macs
genes:
  image_size: {max: 224}
