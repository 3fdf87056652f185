"""The faults that a test server is to give to chosen requests."""

import re


class Faults:
    faults: list

    def fail(
        self,
        method,
        pattern,
        *,
        times=1,
        skip=0,
        status=None,
        headers=None,
        message="injected fault",
        after=False,
        cut=None,
        corrupt=False,
        drop=False,
        then=None,
    ):
        """Spoil the next `times` matching requests, after letting `skip` of them through."""
        self.faults.append(
            {
                "method": method,
                "pattern": pattern,
                "times": times,
                "skip": skip,
                "status": status,
                "headers": headers,
                "message": message,
                "after": after,
                "cut": cut,
                "corrupt": corrupt,
                "drop": drop,
                "then": then,
            }
        )

    def take_fault(self, method, path):
        for fault in self.faults:
            if fault["times"] and fault["method"] == method and re.search(fault["pattern"], path):
                if fault["skip"]:
                    fault["skip"] -= 1
                    continue
                fault["times"] -= 1
                return fault
        return {}
