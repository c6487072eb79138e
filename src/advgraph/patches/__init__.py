"""The detection study: photographs, detectors, scene graphs, patches and the scanner."""
