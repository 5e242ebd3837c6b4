"""What plain tables call their ids. Each is a pattern of a name's `key`, and the likeliest comes first."""

_ID = "(id|identifier|name|number|nb|no|nr)?"
PATIENT_NAMES = (f"patient{_ID}", "pid|patid", f"(subject|case|donor|participant){_ID}")
SAMPLE_NAMES = (
    f"(deidentified)?sample{_ID}",
    f"(patient)?(image|img){_ID}|image(location|filename|file|tag)",
    f"(roi|core|spot|acquisition|library|fov){_ID}",
)
BATCH_NAMES = (f"batch{_ID}", "tma(ab|id)?|plate")
CELL_ID_NAMES = ("cellid", "objectid|object|objectnumber", "cell(label|number)?")
CELL_TYPE_NAMES = (
    "celltypes?(name|label)",
    "celltypes?|(cell)?phenotype",
    "(cell)?(classification|class)|(cell|meta|cellmeta)cluster|annotation|type",
)
