"""Published cells, a node to a line."""

from models.cells.genotype import Genotype

# fmt: off
PUBLISHED = {
    "adaptnas": Genotype(  # Li et al., NeurIPS 2020
        normal=(
            ("skip_connect", 0), ("sep_conv_3x3", 1),
            ("dil_conv_3x3", 1), ("sep_conv_3x3", 0),
            ("sep_conv_3x3", 1), ("sep_conv_5x5", 0),
            ("sep_conv_5x5", 2), ("sep_conv_5x5", 3),
        ),
        reduce=(
            ("max_pool_3x3", 1), ("skip_connect", 0),
            ("max_pool_3x3", 2), ("skip_connect", 0),
            ("dil_conv_3x3", 2), ("max_pool_3x3", 1),
            ("dil_conv_3x3", 4), ("dil_conv_5x5", 1),
        ),
    ),
    "darts_v2": Genotype(  # Liu et al., ICLR 2019
        normal=(
            ("sep_conv_3x3", 0), ("sep_conv_3x3", 1),
            ("sep_conv_3x3", 0), ("sep_conv_3x3", 1),
            ("sep_conv_3x3", 1), ("skip_connect", 0),
            ("skip_connect", 0), ("dil_conv_3x3", 2),
        ),
        reduce=(
            ("max_pool_3x3", 0), ("max_pool_3x3", 1),
            ("skip_connect", 2), ("max_pool_3x3", 1),
            ("max_pool_3x3", 0), ("skip_connect", 2),
            ("skip_connect", 2), ("max_pool_3x3", 1),
        ),
    ),
    "gdas": Genotype(  # Dong and Yang, CVPR 2019
        normal=(
            ("skip_connect", 0), ("skip_connect", 1),
            ("skip_connect", 0), ("sep_conv_5x5", 2),
            ("sep_conv_3x3", 3), ("skip_connect", 0),
            ("sep_conv_5x5", 4), ("sep_conv_3x3", 3),
        ),
        reduce=(
            ("sep_conv_5x5", 0), ("sep_conv_3x3", 1),
            ("sep_conv_5x5", 2), ("sep_conv_5x5", 1),
            ("dil_conv_5x5", 2), ("sep_conv_3x3", 1),
            ("sep_conv_5x5", 0), ("sep_conv_5x5", 1),
        ),
    ),
    "pdarts": Genotype(  # Chen et al., ICCV 2019
        normal=(
            ("skip_connect", 0), ("dil_conv_3x3", 1),
            ("skip_connect", 0), ("sep_conv_3x3", 1),
            ("sep_conv_3x3", 1), ("sep_conv_3x3", 3),
            ("sep_conv_3x3", 0), ("dil_conv_5x5", 4),
        ),
        reduce=(
            ("avg_pool_3x3", 0), ("sep_conv_5x5", 1),
            ("sep_conv_3x3", 0), ("dil_conv_5x5", 2),
            ("max_pool_3x3", 0), ("dil_conv_3x3", 1),
            ("dil_conv_3x3", 1), ("dil_conv_5x5", 3),
        ),
    ),
    "pc_darts": Genotype(  # Xu et al., ICLR 2020
        normal=(
            ("sep_conv_3x3", 1), ("skip_connect", 0),
            ("sep_conv_3x3", 0), ("dil_conv_3x3", 1),
            ("sep_conv_5x5", 0), ("sep_conv_3x3", 1),
            ("avg_pool_3x3", 0), ("dil_conv_3x3", 1),
        ),
        reduce=(
            ("sep_conv_5x5", 1), ("max_pool_3x3", 0),
            ("sep_conv_5x5", 1), ("sep_conv_5x5", 2),
            ("sep_conv_3x3", 0), ("sep_conv_3x3", 3),
            ("sep_conv_3x3", 1), ("sep_conv_3x3", 2),
        ),
    ),
    "drnas": Genotype(  # Chen et al., ICLR 2021
        normal=(
            ("sep_conv_3x3", 0), ("sep_conv_5x5", 1),
            ("sep_conv_3x3", 1), ("sep_conv_3x3", 2),
            ("skip_connect", 0), ("sep_conv_3x3", 1),
            ("sep_conv_3x3", 2), ("dil_conv_5x5", 3),
        ),
        reduce=(
            ("max_pool_3x3", 0), ("sep_conv_5x5", 1),
            ("dil_conv_5x5", 2), ("sep_conv_5x5", 1),
            ("sep_conv_5x5", 1), ("dil_conv_5x5", 3),
            ("skip_connect", 4), ("sep_conv_5x5", 1),
        ),
    ),
}
# fmt: on
