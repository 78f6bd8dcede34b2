"""FUSE: feature selection as a one-player game (Gaudel and Sebag 2010), root-parallel and compiled."""
