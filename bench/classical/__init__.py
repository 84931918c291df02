"""Models of scikit-learn, XGBoost and LightGBM, for timing and for checks of agreement."""
