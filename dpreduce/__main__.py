from dpreduce._cli.main import main

raise SystemExit(main())
