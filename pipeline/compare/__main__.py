import sys

from pipeline.compare import main

sys.exit(main())
