# Has biu mend the failing tests of a branch, and opens a pull request with the result.
name: Mend the tests
on: workflow_dispatch

jobs:
  mend:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    permissions:
      contents: write
      pull-requests: write
    steps:
      - uses: actions/checkout@v4
        with:
          # The agent's commands must not find a token in .git/config.
          persist-credentials: false
      - name: Install biu and its sandbox
        env:
          BIU_REPOSITORY: ${{ vars.BIU_REPOSITORY }}
        run: |
          sudo apt-get update
          sudo apt-get install --yes bubblewrap
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
          rustup toolchain install 1.95 --profile minimal
          cargo +1.95 install --locked --git "$BIU_REPOSITORY" biu
      - name: Install the project
        run: npm ci
      - name: Mend the tests
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
        run: |
          biu --prompt "The tests fail. Find the cause and mend it." --until "npm test" \
            --permission-mode auto --max-cost 5 --output-format json > "$RUNNER_TEMP/result.json"
      - name: Open a pull request
        env:
          GH_TOKEN: ${{ github.token }}
          BRANCH: biu/mend-${{ github.run_id }}
        run: |
          git add --all
          if git diff --cached --quiet; then exit 0; fi
          git switch --create "$BRANCH"
          git -c user.name=biu -c user.email=biu@users.noreply.github.com \
            commit --no-verify --message "Mend the tests"
          gh auth setup-git
          git push --no-verify origin "$BRANCH"
          jq --raw-output '.result, "", "Changed tests: \(.goal.changed_tests + .goal.check_files)"' \
            "$RUNNER_TEMP/result.json" |
            gh pr create --base "$GITHUB_REF_NAME" --head "$BRANCH" --title "Mend the tests" --body-file -
