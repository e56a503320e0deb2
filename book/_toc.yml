format: jb-book
root: index
parts:
  - caption: Results
    chapters:
      - file: chapters/mamet
      - file: chapters/edigit
      - file: chapters/msat
      - file: chapters/reports
      - file: chapters/speed
  - caption: Manual
    chapters:
      - file: manual/report
      - file: manual/own-data
      - file: manual/commands
      - file: manual/numerals
      - file: manual/perturb
      - file: manual/programs
      - file: manual/data
      - file: manual/runs
      - file: manual/cluster
      - file: manual/api
  - caption: Source
    chapters:
      - file: manual/library
        sections:
          - file: library/core
          - glob: library/numerals/*
          - glob: library/data/*
          - glob: library/scoring/*
          - glob: library/engine/*
          - glob: library/mamet/*
          - glob: library/edigit/*
          - glob: library/msat/*
          - glob: library/scalefree/*
          - file: library/system
          - glob: library/studies/*
          - glob: library/studies/bench/*
          - glob: library/studies/diagnosis/*
          - glob: library/commands/*
          - file: library/cli
