format: 1
name: PlantVillage
about: 54,305 laboratory photographs of single leaves in 38 classes. Many leaves appear several times.
credit: Hughes and Salathé 2015; Mohanty, Hughes and Salathé 2016. CC BY-SA 3.0.
get: Clone https://github.com/spMohanty/PlantVillage-Dataset into the folder of this file.
sources:
  # Only the colour images: the grey and segmented folders are copies of them.
  - path: PlantVillage-Dataset/raw/color
