import sys

from pipeline.label import main

sys.exit(main())
