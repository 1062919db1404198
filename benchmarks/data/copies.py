"""Plant copies among real photographs, and count how many are found and how many links err."""

import argparse

from benchmarks.common import data_folder, print_table
from tests.support.planted_copies import cropped_copy, link_quality, planted_recall, whole_copy


def main() -> None:
    data = data_folder()
    rows = [
        [name, *(f"{planted_recall(data / name, how):.1%}" for how in (whole_copy, cropped_copy))]
        for name in ("plantvillage", "beans")
    ]
    print_table(["Data", "Whole copies found", "Rotated crops found"], rows)
    links, right, largest = link_quality(data)
    print(f"{right:.1%} of {links} links join one leaf. Largest group: {largest:.0%} of a class.")


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    main()
