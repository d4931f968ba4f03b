# The GitHub App manifest. docs/github.md says why each permission is needed.
name: coralbot
description: Suggests reviewers and labels for pull requests.
url: https://coralbot.example.com
hook_attributes:
  url: https://coralbot.example.com/webhooks/github
  active: true
public: false
default_permissions:
  contents: read
  issues: read
  members: read
  metadata: read
  pull_requests: write
default_events:
  - installation_target
  - issue_comment
  - issues
  - member
  - membership
  - organization
  - pull_request
  - pull_request_review
  - pull_request_review_comment
  - push
  - repository
  - sub_issues
  - team
