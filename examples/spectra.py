"""A spectrometer calibration: a few whole bands of 700 nearly collinear wavelengths, for a PLS model.

80 specimens are scanned three times each. Sugar is the sum of two constituents, each with one narrow peak.

    python examples/spectra.py [--band 20] [--out RUN]
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

PEAKS = (1440.0, 2080.0)  # nm


def make_scans() -> pd.DataFrame:
    rng = np.random.default_rng(0)
    wavelengths = np.arange(1100.0, 2500.0, 2)

    def absorbance(centres: np.ndarray, width: float) -> np.ndarray:
        return np.exp(-0.5 * ((wavelengths - centres[:, None]) / width) ** 2)

    sugars, others = rng.uniform(0, 1, (80, 2)), rng.uniform(0, 1, (80, 12))
    spectra = 0.05 * sugars @ absorbance(np.array(PEAKS), 6)
    spectra += 0.3 * others @ absorbance(np.linspace(1100, 2500, 12), 150)
    specimen = np.arange(80).repeat(3)
    scans = spectra[specimen] + rng.normal(0, 0.05, (240, 1)) + rng.normal(0, 0.001, (240, len(wavelengths)))
    sugar = sugars.sum(axis=1) + rng.normal(0, 0.05, 80)
    return pd.DataFrame(scans, columns=wavelengths).assign(specimen=specimen, sugar=sugar[specimen])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--band", type=int, default=20, choices=(20, 50, 100), help="wavelengths in a band")
    parser.add_argument("--out", help="keep the run, with its report, in this folder")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        scans = Path(folder, "scans.csv")
        make_scans().to_csv(scans, index=False)
        # With no size given, the answer is the smallest subset within one standard error of the best.
        select = [
            *("select", str(scans), "--target", "sugar", "--group", "specimen", "--model", "pls"),
            *("--bands", str(options.band), "--strategy", "forward", "--max-features", "4"),
            *("--backend", "threads", "--out", options.out or str(Path(folder, "run")), "--json"),
        ]
        result = json.loads(subprocess.check_output([sys.executable, "-m", "featsift", *select]))

    print("Bands  Search R²")
    for point in result["front"]:
        print(f"{point['size']:>5}  {point['score']:9.4f}")
    bands = np.sort(np.array(result["selected"], dtype=float)).reshape(-1, options.band)
    print("Selected:", ", ".join(f"{band[0]:.0f} to {band[-1]:.0f} nm" for band in bands))
    if len(bands) != len(PEAKS) or not all(b[0] < peak < b[-1] for b, peak in zip(bands, PEAKS, strict=True)):
        raise SystemExit(f"The bands should be those of the planted peaks, {PEAKS}.")
    print("Found exactly the two bands that hold the planted peaks.")


if __name__ == "__main__":
    main()
