from smdrepro.cli import main

main()
