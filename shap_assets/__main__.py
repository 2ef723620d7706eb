from shap_assets.cli import main

raise SystemExit(main())
