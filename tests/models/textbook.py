"""Worked examples of the textbook, with the answers that it publishes.

Mrode (2014) is the 3rd edition of Linear Models for the Prediction of Animal Breeding Values, and Mrode and
Pocrnic (2023) the 4th. Only their example numbers stand here.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import eval_legendre


class Example(NamedTuple):
    """`random` and `fixed` are keyed by trait and effect. `random` lists its levels in their order."""

    source: str
    pedigree: pd.DataFrame
    records: pd.DataFrame
    options: dict
    random: dict
    tolerance: float
    fixed: dict
    fixed_tolerance: float


def table(**columns):
    """Cells are parted by blanks, and a dot is missing."""
    return pd.DataFrame({name: cells.split() for name, cells in columns.items()}).replace(".", np.nan)


def with_mean_curve(records):
    """The Legendre polynomials of the days in milk, in the book's scaling."""
    x = 2 * (records["dim"].astype(float) - 4) / 306 - 1
    return records.assign(**{f"p{k}": np.sqrt(k + 0.5) * eval_legendre(k, x) for k in range(1, 5)})


EXAMPLES = {
    "mrode-animal-model": Example(
        "Mrode (2014), Example 3.1, with the digits that Masuda's BLUPF90 tutorial prints",
        table(animal=("1 2 3 4 5 6 7 8"), sire=("0 0 0 1 3 1 4 3"), dam=("0 0 0 0 2 2 5 6")),
        table(animal=("4 5 6 7 8"), sex=("M F F M M"), wwg=("4.5 2.9 3.9 3.5 5")),
        {"id": "animal", "trait": "wwg", "fixed": "sex", "variance": {"genetic": 20, "residual": 40}},
        {
            (
                "wwg",
                "direct",
            ): "0.09844458 -0.0187701 -0.0410842 -0.00866312 -0.1857321 0.17687209 -0.24945855 0.18261469"
        },
        1e-06,
        {("wwg", "sex"): {"M": 4.35850233, "F": 3.4044301}},
        1e-06,
    ),
    "mrode-sire-model": Example(
        "Mrode (2014), Example 3.2, with the digits that Masuda's BLUPF90 tutorial prints",
        table(animal=("1 3 4"), sire=("0 0 1"), dam=("0 0 0")),
        table(sire=("1 3 1 4 3"), sex=("M F F M M"), wwg=("4.5 2.9 3.9 3.5 5")),
        {
            "id": "sire",
            "sire_model": True,
            "trait": "wwg",
            "fixed": "sex",
            "variance": {"genetic": 5, "residual": 55},
        },
        {("wwg", "direct"): "0.0220022 0.0140264 -0.0430418"},
        1e-06,
        {("wwg", "sex"): {"M": 4.33567107, "F": 3.38198579}},
        1e-06,
    ),
    "mrode-repeatability": Example(
        "Mrode and Pocrnic (2023), Example 5.1",
        table(animal=("1 2 3 4 5 6 7 8"), sire=("0 0 0 1 3 1 3 1"), dam=("0 0 0 2 2 5 4 7")),
        table(
            animal=("4 4 5 5 6 6 7 7 8 8"),
            parity=("1 2 1 2 1 2 1 2 1 2"),
            hys=("1 3 1 4 2 3 1 3 2 4"),
            fat=("201 280 150 200 160 190 180 250 285 300"),
        ),
        {
            "id": "animal",
            "trait": "fat",
            "fixed": ["parity", "hys"],
            "random": "animal",
            "variance": {"genetic": 20, "animal": 12, "residual": 28},
        },
        {
            ("fat", "direct"): "10.148 -3.084 -7.063 13.581 -18.207 -18.387 9.328 24.194",
            ("fat", "animal"): "8.417 -7.146 -17.229 -1.39 17.347",
        },
        0.0006,
        {("fat", "hys"): {"2": 44.065, "4": 0.013}, ("fat", "parity"): {"1": 175.472, "2": 241.893}},
        0.0012,
    ),
    "mrode-common-environment": Example(
        "Mrode and Pocrnic (2023), Example 5.2",
        table(
            animal=("1 2 3 4 5 6 7 8 9 10 11 12 13 14 15"),
            sire=("0 0 0 0 0 1 1 1 3 3 3 3 1 1 1"),
            dam=("0 0 0 0 0 2 2 2 4 4 4 4 5 5 5"),
        ),
        table(
            animal=("6 7 8 9 10 11 12 13 14 15"),
            dam=("2 2 2 4 4 4 4 5 5 5"),
            sex=("M F F F M F F M F M"),
            weight=("90 70 65 98 106 60 80 100 85 68"),
        ),
        {
            "id": "animal",
            "trait": "weight",
            "fixed": "sex",
            "random": "dam",
            "variance": {"genetic": 20, "dam": 15, "residual": 65},
        },
        {
            (
                "weight",
                "direct",
            ): "-1.441 -1.175 1.441 1.441 -0.266 -1.098 -1.667 -2.334 3.925 2.895 -1.141 1.525 0.448 "
            "0.545 -3.819",
            ("weight", "dam"): "-1.762 2.161 -0.399",
        },
        0.0006,
        {("weight", "sex"): {"M": 91.493, "F": 75.764}},
        0.0006,
    ),
    "mrode-bivariate": Example(
        "Mrode and Pocrnic (2023), Example 6.1",
        table(animal=("1 2 3 4 5 6 7 8"), sire=("0 0 0 1 3 1 4 3"), dam=("0 0 0 0 2 2 5 6")),
        table(animal=("4 5 6 7 8"), sex=("M F F M M"), wwg=("4.5 2.9 3.9 3.5 5"), pwg=("6.8 5 6.8 6 7.5")),
        {
            "id": "animal",
            "trait": ["wwg", "pwg"],
            "fixed": "sex",
            "variance": {"genetic": (20, 18, 40), "residual": (40, 11, 30)},
        },
        {
            ("wwg", "direct"): "0.151 -0.015 -0.078 -0.01 -0.27 0.276 -0.316 0.244",
            ("pwg", "direct"): "0.28 -0.008 -0.17 -0.013 -0.478 0.517 -0.479 0.392",
        },
        0.0006,
        {("wwg", "sex"): {"M": 4.361, "F": 3.397}, ("pwg", "sex"): {"M": 6.8, "F": 5.88}},
        0.0006,
    ),
    "mrode-bivariate-missing": Example(
        "Mrode and Pocrnic (2023), Example 6.2",
        table(animal=("1 2 3 4 5 6 7 8 9"), sire=("0 0 0 1 3 1 4 3 7"), dam=("0 0 0 0 2 2 5 6 0")),
        table(
            animal=("4 5 6 7 8 9"), sex=("M F F M M F"), wwg=("4.5 2.9 3.9 3.5 5 4"), pwg=(". 5 6.8 6 7.5 .")
        ),
        {
            "id": "animal",
            "trait": ["wwg", "pwg"],
            "fixed": "sex",
            "variance": {"genetic": (20, 18, 40), "residual": (40, 11, 30)},
        },
        {
            ("wwg", "direct"): "0.13 -0.084 -0.098 0.007 -0.343 0.192 -0.308 0.201 -0.018",
            ("pwg", "direct"): "0.266 -0.075 -0.194 0.016 -0.555 0.44 -0.483 0.349 -0.119",
        },
        0.0006,
        {("wwg", "sex"): {"M": 4.367, "F": 3.657}, ("pwg", "sex"): {"M": 6.834, "F": 6.007}},
        0.0006,
    ),
    "mrode-unequal-design": Example(
        "Mrode and Pocrnic (2023), Example 6.3",
        table(animal=("1 2 3 4 5 6 7 8"), sire=("0 0 0 1 3 1 3 1"), dam=("0 0 0 2 2 5 4 7")),
        table(
            animal=("4 5 6 7 8"),
            hys1=("1 1 2 1 2"),
            hys2=("1 2 1 1 2"),
            fat1=("201 150 160 180 285"),
            fat2=("280 200 190 250 300"),
        ),
        {
            "id": "animal",
            "trait": ["fat1", "fat2"],
            "fixed": ["hys1@fat1", "hys2@fat2"],
            "variance": {"genetic": (35, 28, 30), "residual": (65, 27, 70)},
        },
        {
            ("fat1", "direct"): "8.969 -2.999 -5.97 11.754 -16.253 -17.314 8.69 22.702",
            ("fat2", "direct"): "8.84 -2.777 -6.063 11.658 -15.824 -15.719 8.138 20.931",
        },
        0.0006,
        {("fat1", "hys1"): {"1": 175.7, "2": 219.6}, ("fat2", "hys2"): {"1": 243.2, "2": 240.6}},
        0.051,
    ),
    "mrode-no-residual-covariance": Example(
        "Mrode (2014), Example 5.4, with the digits that Masuda's BLUPF90 tutorial prints",
        table(
            animal=("1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17"),
            sire=("0 0 0 1 0 0 0 0 1 2 1 3 1 3 2 2 3"),
            dam=("0 0 0 0 0 0 0 0 4 5 6 0 7 8 0 13 15"),
        ),
        table(
            animal=("9 10 11 12 13 14 15 16 17"),
            hys=("1 2 2 1 1 2 3 2 3"),
            weight=("375 250 300 450 . . . . ."),
            fat=(". . . . 200 160 150 250 175"),
        ),
        {
            "id": "animal",
            "trait": ["weight", "fat"],
            "fixed": "hys",
            "variance": {"genetic": (43, 18, 30), "residual": (77, "NA", 70)},
        },
        {
            (
                "weight",
                "direct",
            ): "-3.36497774 -1.48909004 4.23664594 -6.93946803 -5.01220042 5.01220042 2.13678047 "
            "-4.27356095 -12.16152864 -8.26284566 5.83581177 12.63228129 1.52268184 -4.29201845 "
            "-1.87022083 4.29035684 2.68411368",
            (
                "fat",
                "direct",
            ): "1.25823921 3.77372023 -1.68697171 -1.57147632 -2.09813041 2.09813041 3.56130079 "
            "-7.12260158 -3.09074655 -1.2603355 3.77631522 3.557706 5.97107079 -11.52738822 "
            "0.01073376 11.99499708 1.6633829",
        },
        1e-06,
        {
            ("weight", "hys"): {"1": 412.2646237, "2": 276.2135169},
            ("fat", "hys"): {"1": 194.0289292, "2": 204.7661956, "3": 161.6629417},
        },
        1e-06,
    ),
    "mrode-maternal": Example(
        "Mrode and Pocrnic (2023), Example 8.1",
        table(
            animal=("1 2 3 4 5 6 7 8 9 10 11 12 13 14"),
            sire=("0 0 0 0 1 3 4 3 1 3 3 8 9 3"),
            dam=("0 0 0 0 2 2 6 5 6 2 7 7 2 6"),
        ),
        table(
            animal=("5 6 7 8 9 10 11 12 13 14"),
            dam=("2 2 6 5 6 2 7 7 2 6"),
            herd=("1 1 1 1 2 2 2 3 3 3"),
            pen=("1 2 2 1 1 2 2 2 1 2"),
            weight=("35 20 25 40 42 22 35 34 20 40"),
        ),
        {
            "id": "animal",
            "trait": "weight",
            "fixed": ["pen", "herd"],
            "maternal": "dam",
            "random": "dam",
            "variance": {"genetic": (150, -40, 90), "dam": 40, "residual": 350},
        },
        {
            (
                "weight",
                "direct",
            ): "0.564 -1.244 1.165 -0.484 0.63 -0.859 -1.156 1.917 -0.553 -1.055 0.385 0.863 -2.98 1.751",
            (
                "weight",
                "maternal",
            ): "0.262 -1.583 0.736 0.586 -0.507 0.841 1.299 -0.158 0.66 -0.153 0.916 0.442 0.093 0.362",
            ("weight", "dam"): "-1.701 0.415 0.825 0.461",
        },
        0.0006,
        {("weight", "herd"): {"2": 3.386, "3": 1.434}, ("weight", "pen"): {"1": 34.54, "2": 27.691}},
        0.0012,
    ),
    "mrode-random-regression": Example(
        "Mrode and Pocrnic (2023), Example 10.2",
        table(animal=("1 2 3 4 5 6 7 8"), sire=("0 0 0 1 3 1 3 1"), dam=("0 0 0 2 2 5 4 7")),
        with_mean_curve(
            table(
                animal=(
                    "4 4 4 4 4 4 4 4 4 4 5 5 5 5 5 5 5 5 5 5 6 6 6 6 6 7 7 7 7 7 7 7 8 8 8 8 8 8 8 8 8 8"
                ),
                dim=(
                    "4 38 72 106 140 174 208 242 276 310 4 38 72 106 140 174 208 242 276 310 4 38 72 106 "
                    "140 4 38 72 106 140 174 208 4 38 72 106 140 174 208 242 276 310"
                ),
                htd=(
                    "1 2 3 4 5 6 7 8 9 10 1 2 3 4 5 6 7 8 9 10 6 7 8 9 10 4 5 6 7 8 9 10 1 2 3 4 5 6 7 8 9 10"
                ),
                fat=(
                    "17 18.6 24 20 20 15.6 16 13 8.2 8 23 21 18 17 16.2 14 14.2 13.4 11.8 11.4 10.4 12.3 "
                    "13.2 11.6 8.4 22.8 22.4 21.4 18.8 18.3 16.2 15 22.2 20 21 23 16.8 11 13 17 13 12.6"
                ),
            )
        ),
        {
            "id": "animal",
            "trait": "fat",
            "fixed": "htd",
            "covariate": ["p1", "p2", "p3", "p4"],
            "random": "animal",
            "regression": "dim:2",
            "variance": {
                "genetic": (3.297, 0.594, -1.381, 0.921, -0.289, 1.005),
                "animal": (6.872, -0.254, -1.101, 3.171, 0.167, 2.457),
                "residual": 3.71,
            },
        },
        {
            ("fat", "dim_0"): "-0.0583 -0.0728 0.1311 0.3445 -0.4537 -0.5485 0.8518 0.2209",
            ("fat", "dim_1"): "0.0552 -0.0305 -0.0247 0.0063 -0.052 0.073 -0.0095 0.0127",
            ("fat", "dim_2"): "-0.0442 -0.0244 0.0686 -0.3164 0.2798 0.1946 -0.3131 -0.0174",
            ("fat", "animal_dim_0"): "-0.6487 -0.7761 -1.9927 3.5188 -0.1013",
            ("fat", "animal_dim_1"): "-0.3601 0.137 0.9851 -1.051 0.2889",
            ("fat", "animal_dim_2"): "-1.4718 0.9688 -0.0693 -0.4048 0.9771",
        },
        0.0002,
        {},
        0,
    ),
    "mrode-ssgblup": Example(
        "Mrode and Pocrnic (2023), Example 12.1",
        table(
            animal=("1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26"),
            sire=("0 0 0 0 0 0 0 0 0 0 0 0 0 0 13 15 15 14 14 14 1 14 14 14 14 14"),
            dam=("0 0 0 0 0 0 0 0 0 0 0 0 0 0 4 2 5 6 9 9 3 8 11 10 7 12"),
        ),
        table(animal=("13 14 15 16 17 18 19 20"), fat_dyd=("9 13.4 12.7 15.4 5.9 7.7 10.2 4.8")),
        {
            "id": "animal",
            "trait": "fat_dyd",
            "frequencies": "observed",
            "quality_control": False,
            "variance": {"genetic": 35.241, "residual": 245},
            "genotypes": table(
                animal=("13 14 15 16 17 18 19 20 21 22 23 24 25 26"),
                snp1=("2 1 1 0 0 1 0 0 2 0 0 1 0 1"),
                snp2=("0 0 1 0 1 1 0 1 0 0 1 0 0 0"),
                snp3=("1 0 2 2 1 0 1 1 0 0 1 0 0 1"),
                snp4=("1 0 1 1 2 1 1 0 0 1 0 0 1 1"),
                snp5=("0 0 1 0 0 0 0 0 0 1 0 1 1 0"),
                snp6=("0 2 0 1 0 2 2 1 1 2 1 1 2 2"),
                snp7=("0 0 0 0 0 0 0 0 2 0 0 0 0 0"),
                snp8=("2 2 2 2 2 2 2 2 2 2 2 2 2 1"),
                snp9=("1 1 1 2 1 2 2 2 1 0 2 0 1 0"),
                snp10=("2 0 2 1 2 1 0 0 2 0 1 0 0 0"),
            ),
        },
        {
            (
                "fat_dyd",
                "direct",
            ): "0.009 0.121 0.009 0.01 -0.25 -0.196 -0.001 0.026 -0.076 0.04 -0.137 0.136 0.048 0.082 "
            "0.039 0.202 -0.356 -0.254 0.098 -0.169 0.018 0.079 -0.164 0.101 0.039 0.245"
        },
        0.0006,
        {},
        0,
    ),
}
