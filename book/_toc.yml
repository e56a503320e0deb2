format: jb-book
root: index
parts:
  - caption: Start
    chapters:
      - file: manual/tutorial
  - caption: Results
    chapters:
      - file: chapters/mamet
      - file: chapters/edigit
      - file: chapters/msat
      - file: chapters/scale-free
      - file: chapters/fresh
      - file: chapters/reports
      - file: chapters/speed
  - caption: How to
    chapters:
      - file: manual/report
      - file: manual/mend
      - file: manual/endpoints
      - file: manual/score
      - file: manual/compare
      - file: manual/perturb
      - file: manual/harness
      - file: manual/train
      - file: manual/reproduce
      - file: manual/cluster
  - caption: Reference
    chapters:
      - file: manual/glossary
      - file: manual/commands
      - file: manual/api
      - file: manual/own-data
      - file: manual/answers
      - file: manual/explain
      - file: manual/numerals
      - file: manual/programs
      - file: manual/systems
      - file: manual/data
      - file: manual/profiles
      - file: manual/runs
      - file: manual/limits
      - file: manual/cite
  - caption: "Lessons: numbers in text"
    chapters:
      - file: library/numerals/find
      - file: library/numerals/forms
      - file: library/data/perturbation/examples
  - caption: "Lessons: experts (MAMET)"
    chapters:
      - file: library/models/mamet/experts
      - file: library/models/system
      - file: library/engine/tree
  - caption: "Lessons: readers (E-digit)"
    chapters:
      - file: library/models/edigit/heads
      - file: library/models/edigit/graph
      - file: library/models/edigit/genbert
  - caption: "Lessons: word problems (MsAT)"
    chapters:
      - file: library/data/msat
      - file: library/models/msat/writer
      - file: library/models/msat/reasoner
      - file: library/numerals/pointers
  - caption: "Lessons: judging a claim"
    chapters:
      - file: library/tables/checks
      - file: library/tables/verdicts
  # The build writes each folder's index, and puts under it the notebooks that are not named above.
  - caption: The library
    chapters:
      - file: manual/library
      - {file: library/numerals/index, title: Numbers in text}
      - file: library/scoring/index
        title: Scoring
        sections:
          - {file: library/scoring/outputs/index, title: Reading a file of outputs}
          - {file: library/scoring/replies/index, title: Reading a reply}
      - {file: library/solutions/index, title: Worked solutions}
      - file: library/data/index
        title: Tasks and data
        sections:
          - {file: library/data/numeval/index, title: NumEval}
          - {file: library/data/drop/index, title: DROP}
          - {file: library/data/word_problems/index, title: Word problems}
          - {file: library/data/perturbation/index, title: Perturbation}
          - {file: library/data/formats/index, title: Benchmark formats}
          - {file: library/data/tuning/index, title: Solutions and exercises to train on}
      - file: library/models/index
        title: Models
        sections:
          - {file: library/models/mamet/index, title: MAMET's experts}
          - {file: library/models/edigit/index, title: E-digit's readers}
          - {file: library/models/msat/index, title: MsAT's solvers}
          - {file: library/models/scalefree/index, title: Scale-free experts}
      - file: library/diagnosis/index
        title: Diagnosing a model
        sections:
          - {file: library/diagnosis/probes/index, title: The probes}
          - {file: library/diagnosis/evidence/index, title: Weighing the evidence}
          - {file: library/diagnosis/views/index, title: Showing a report}
      - {file: library/tables/index, title: Tables and verdicts}
      - file: library/studies/index
        title: The papers' studies
        sections:
          - {file: library/studies/mamet/index, title: The MAMET study}
          - {file: library/studies/edigit/index, title: The E-digit study}
          - {file: library/studies/msat/index, title: The MsAT study}
          - {file: library/studies/scalefree/index, title: The scale-free study}
          - {file: library/studies/fresh/index, title: Training on fresh numbers}
  - caption: "Appendix: plumbing"
    chapters:
      - file: library/core
      - {file: library/files/index, title: Reading and writing files}
      - {file: library/display/index, title: Printing tables and charts}
      - file: library/engine/index
        title: Running a model
        sections:
          - {file: library/engine/causal/index, title: Causal language models}
          - {file: library/engine/serving/index, title: Endpoints}
          - {file: library/engine/encoders/index, title: Encoders}
          - {file: library/engine/training/index, title: Training}
      - {file: library/runs/index, title: Runs and their records}
      - {file: library/doctor/index, title: Checking a machine}
      - {file: library/bench/index, title: Measuring speed}
      - {file: library/book/index, title: Making this book}
      - {file: library/commands/index, title: The commands}
      - file: library/cli
