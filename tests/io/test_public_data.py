import pytest

from gpuclust import read_table

# rows, columns, missing cells
FILES = {
    "shapes/3-spiral.arff": (312, 3, 0),
    "shapes/Aggregation.arff": (788, 3, 0),
    "shapes/COP.arff": (40, 3, 0),
    "shapes/D31.arff": (3100, 3, 0),
    "shapes/R15.arff": (600, 3, 0),
    "shapes/compound.arff": (399, 3, 0),
    "shapes/flame.arff": (240, 3, 0),
    "shapes/jain.arff": (373, 3, 0),
    "shapes/s-set1.arff": (5000, 3, 0),
    "shapes/smile1.arff": (1000, 3, 0),
    "shapes/smile2.arff": (1000, 3, 0),
    "shapes/smile3.arff": (1000, 3, 0),
    "shapes/spiral.arff": (1000, 3, 0),
    "arff/AirPollution.arff": (41, 8, 0),
    "arff/Corel5k-test-sparse.arff": (500, 873, 0),
    "arff/ReutersGrain-test.arff": (604, 2, 0),
    "arff/airline.arff": (144, 2, 0),
    "arff/breast-cancer.arff": (286, 10, 9),
    "arff/hypothyroid.arff": (3772, 30, 6064),
    "arff/labor.arff": (57, 17, 326),
    "arff/vote.arff": (435, 17, 392),
    "arff/wine.arff": (187, 7, 2),
    "classic/agriculture.csv": (12, 3, 0),
    "classic/animals.csv": (20, 7, 5),
    "classic/belgian_municipalities.csv": (589, 17, 0),
    "classic/coal_intervals.csv": (190, 1, 0),
    "classic/death_notices.csv": (1096, 1, 0),
    "classic/faithful.csv": (272, 2, 0),
    "classic/flower.csv": (18, 8, 0),
    "classic/iris.csv": (150, 5, 0),
    "classic/msnbc_50k.csv.gz": (50000, 1, 0),
    "classic/msnbc_categories.csv": (17, 2, 0),
    "classic/reuters_r8.csv.gz": (5485, 2, 0),
    "classic/ruspini.csv": (75, 2, 0),
    "classic/swiss_municipalities.csv": (2896, 22, 0),
    "uci/adult.csv.gz": (45222, 15, 0),
    "uci/adult_full.csv.gz": (48842, 15, 6465),
    "uci/german.csv": (1000, 21, 0),
    "uci/heart.csv": (303, 14, 6),
    "uci/nsl_kdd_20.csv.gz": (25192, 42, 0),
    "uci/satellite.csv.gz": (6435, 37, 0),
    "uci/shuttle.csv.gz": (43500, 10, 0),
}


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("name", FILES)
def test_published_files_load_whole(data_dir, name):
    frame = read_table(data_dir / name)
    assert (*frame.shape, frame.isna().to_numpy().sum()) == FILES[name]
