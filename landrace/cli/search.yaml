# A landrace search file: landrace search DATA --out RUN --config this.yaml
# Every line is optional. Those in comments show the default, or an example where there is none.
format: 1

budget: 30m                # or 2h, 20gpuh or 300epochs; --budget overrides it
strategy: evolution        # or tpe, nevergrad, random
score: macro_f1            # or accuracy, or kappa for grades; on the validation split
seed: 0
split_seed: 0              # the only seed that moves the split
pretrained: true           # start from ImageNet weights
with_papers: false         # train ResNet197 and PDD-Net even if they cost over a fifth
# epochs: 20               # of a full training; by default fitted to the budget
# aspect_ratio: 1          # width over height; by default that of the images
# precision: auto          # or float32, bfloat16, float16

# max_parameters: 3M       # hard limits on a candidate
# max_macs: 500M
# max_latency: 20ms        # ONNX, batch one, one thread of this machine
# minimize: macs           # a second objective: parameters, macs or latency
# warm_start: runs/earlier # start from a run's best genomes, or a model folder's weights

# Fix a gene with one value, or narrow it with a list or with min and max.
genes:
  # family: [resnet, pddnet, backbone]        # any timm model may be named too
  # backbone: [convnext_tiny.fb_in22k, mobilenetv3_large_100.ra_in1k]   # any timm models
  # kept_fraction: {min: 0.5, max: 1}         # of a backbone's blocks
  # trained_fraction: {min: 0.05, max: 1}     # of those; 0 for probes alone
  # head_inputs: {min: 1, max: 4}             # depths that feed its head
  # layer_decay: {min: 0.7, max: 1}
  # rate_factor: {min: 0.2, max: 5}           # times the learning rate that suits it
  # block: [basic, bottleneck]
  # depth1: {min: 1, max: 6}
  # depth2: {min: 1, max: 16}
  # depth3: {min: 1, max: 48}
  # depth4: {min: 1, max: 6}
  # resnet_width: 1.0                         # varies from 0.125 under a limit or `minimize`
  # max_width: 512                            # the same, from 64: narrows only the late stages
  # convolutions1: {min: 1, max: 2}           # PDD-Net's, and likewise to convolutions5
  # width: {min: 0.125, max: 1.0}
  # dense_layers: {min: 1, max: 8}
  # growth: {min: 8, max: 64}
  # frozen_stages: {min: 0, max: 3}
  # image_size: {min: 64, max: 512}
  # batch_size: {min: 8, max: 256}
  # optimizer: [adamw, adam, sgd, rmsprop]
  # learning_rate: {min: 5e-5, max: 2e-2}     # if set, also SGD's, unless the next line is
  # sgd_learning_rate: {min: 1e-3, max: 0.3}
  # weight_decay: {min: 0, max: 0.05}
  # loss: [cross_entropy, focal]
  # focal_exponent: {min: 0.5, max: 4}
  # augmentation: {min: 0, max: 1}
  # balance: [none, weights, oversample]
  # teacher_weight: {min: 0, max: 20}         # unless set, only long trainings have a teacher

data:
  # image_column: file                        # for a table whose columns are ambiguous
  # label_column: disease
  # split_column: set
  # group_column: leaf                        # images of one group stay in one split
  # group_pattern: '^(plant\d+)_'             # or group by part of the file name
  # group_by_subfolder: false                 # or by the subfolders of a class
  # group_by_time: true                       # bursts stay in one split
  # group_repeats: true                       # and so do repeat shots of one leaf
  # ordered: true                             # numbered grades; or list them from the lowest
  # fold: 0                                   # one of the published folds
  # validation_fraction: 0.15
  # test_fraction: 0.15

# These may change when a search resumes.
# target_score: 0.98                          # end once a candidate validates this well
# patience: 1h                                # or once the best score has not risen for this long
# gpu_price: 1.20                             # for an hour; shown by --dry-run and status
# workers: 2
# gpus: 1
# threads: 2                                  # of each worker
# checkpoint_limit: 20GB
# hang_seconds: 900
mlflow:
  # experiment: leaves
  # model_name: leaves
  # tags: {team: pathology}
  # register: true
  # photographs: false                        # true sends a server the report with its photographs
