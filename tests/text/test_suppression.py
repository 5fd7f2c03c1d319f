"""Suppression comments, and ACC002 for those that suppress nothing."""

from rules.harness import Case, cases

test_suppressed = cases(
    Case(
        "by code",
        """
        for x, y in loader:
            criterion(model(x), y).backward()  # accumlint: ignore[ACC102]
            optimizer.step()
        """,
    ),
    Case(
        "by name, with a reason",
        """
        for x, y in loader:
            criterion(model(x), y).backward()  # accumlint: ignore[missing-zero-grad] a hook clears
            optimizer.step()
        """,
    ),
    Case(
        "all rules on the line",
        """
        for i, (x, y) in enumerate(loader):
            criterion(model(x), y).backward()  # accumlint: ignore
            if (i + 1) % accum == 0:
                optimizer.step()
        """,
    ),
    Case(
        "noqa among another linter's codes",
        """
        for x, y in loader:
            criterion(model(x), y).backward()  # type: ignore  # noqa: E501, ACC102
            optimizer.step()
        """,
    ),
    Case(
        "on any line of the statement",
        """
        for x, y in loader:
            criterion(
                model(x), y
            ).backward()  # accumlint: ignore[ACC102]
            optimizer.step()
        """,
    ),
    Case(
        "an opt-in rule that did not run may need its comment",
        """
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()
            if (i + 1) % accum == 0:
                optimizer.step()  # accumlint: ignore[ACC106]
                optimizer.zero_grad()  # noqa: F821
        """,
    ),
    select=("ACC002",),
)

test_not_suppressed = cases(
    Case(
        "a bare noqa is for another linter",
        """
        for x, y in loader:
            criterion(model(x), y).backward()  # noqa  # error: ACC102
            optimizer.step()
        """,
        safe="""
        for x, y in loader:
            optimizer.zero_grad()
            criterion(model(x), y).backward()  # noqa
            optimizer.step()
        """,
    ),
    Case(
        "the words stand in a string",
        """
        for x, y in loader:
            criterion(model(x), y, "# accumlint: ignore").backward()  # error: ACC102
            optimizer.step()
        """,
        safe="""
        for x, y in loader:
            optimizer.zero_grad()
            criterion(model(x), y, "# accumlint: ignore").backward()
            optimizer.step()
        """,
    ),
    Case(
        "the comment names another rule",
        """
        for x, y in loader:
            criterion(model(x), y).backward()  # noqa: ACC101  # error: ACC102, warning: ACC002
            optimizer.step()
        """,
        says="suppresses no ACC101 finding",
        safe="""
        for x, y in loader:
            optimizer.zero_grad()
            criterion(model(x), y).backward()  # noqa: ACC101
            optimizer.step()
        """,
    ),
    Case(
        "the comment stands on the line above",
        """
        for x, y in loader:
            # accumlint: ignore[ACC102]  # warning: ACC002
            criterion(model(x), y).backward()  # error: ACC102
            optimizer.step()
        """,
        safe="""
        for x, y in loader:
            # accumlint: ignore[ACC102]
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            optimizer.step()
        """,
    ),
    Case(
        "only the other finding is fixed",
        """
        for i, (x, y) in enumerate(loader):
            criterion(model(x), y).backward()  # accumlint: ignore[ACC102]  # warning: ACC201
            if (i + 1) % accum == 0:
                optimizer.step()
        """,
        unsafe="""
        for i, (x, y) in enumerate(loader):
            (criterion(model(x), y) / accum).backward()  # accumlint: ignore[ACC102]
            if (i + 1) % accum == 0:
                optimizer.step()
        """,
    ),
    Case(
        "the training code is gone",
        """
        print("done")  # noqa: ACC101  # warning: ACC002
        """,
        no_fix=True,
    ),
    select=("ACC002",),
)
