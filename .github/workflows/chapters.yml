# Re-executes a chapter on a self-hosted runner with the label `gpu`. It is started by hand only, so
# that no pull request can run code there. Runs are kept on the runner, so starting it again
# resumes them.
name: Re-execute a chapter

on:
  workflow_dispatch:
    inputs:
      chapter:
        type: choice
        options: [mamet, edigit, msat, scale-free, fresh, reports, speed]
      profile:
        type: choice
        options: [paper, laptop, quick]
      table:
        description: One table, such as mamet-2. By default, all of the chapter's
        type: string
      dry_run:
        description: Only list the runs and their cost
        type: boolean

permissions:
  contents: read

# There is no concurrency group, since that would cancel a waiting run when another is started.
# A runner takes one job at a time, and the others queue for it.
jobs:
  execute:
    runs-on: [self-hosted, gpu]
    timeout-minutes: 7000
    env:
      CHAPTER: ${{ inputs.chapter }}
      PROFILE: ${{ inputs.profile }}
      TABLE: ${{ inputs.table }}
      DRY_RUN: ${{ inputs.dry_run && 'True' || 'False' }}
    steps:
      - uses: actions/checkout@v5
      - run: make .venv/.user
      - run: .venv/bin/numeval doctor
      - if: inputs.chapter == 'speed'
        run: .venv/bin/pip install --quiet --editable ".[bench]"
      - if: ${{ !inputs.dry_run }}
        run: .venv/bin/numeval data fetch --profile "$PROFILE"
      - name: Execute
        run: |
          mkdir -p out
          .venv/bin/papermill "book/chapters/$CHAPTER.ipynb" "out/$CHAPTER.ipynb" --log-output \
            -p profile "$PROFILE" -p runs "$HOME/numeval-runs" \
            -r table "$TABLE" -p dry_run "$DRY_RUN"
      - name: Collect the records, without weights
        if: always()
        run: tar -czf out/records.tar.gz --exclude weights --exclude .work -C "$HOME" numeval-runs
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: ${{ inputs.chapter }}-${{ inputs.profile }}
          path: out
