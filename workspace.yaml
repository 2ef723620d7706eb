load_from:
  - python_module: shap_assets.definitions
