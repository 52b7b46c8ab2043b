# A job for .gitlab-ci.yml. It assumes that the project's requirements include hangdoc.
hangs:
  image: python:3.12
  script:
    - pip install -r requirements.txt
    # Status 1 is a finding, which is for the gate to judge.
    - hangdoc run all || [ $? -eq 1 ]
    - hangdoc report --html report.html
    - hangdoc gate --junit gate.xml
  artifacts:
    when: always
    expose_as: hangdoc report
    paths:
      - report.html
    reports:
      junit: gate.xml
