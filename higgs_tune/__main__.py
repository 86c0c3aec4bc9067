from higgs_tune.cli import main

main()
