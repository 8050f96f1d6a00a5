import sys

from pipeline.evaluate import main

sys.exit(main())
