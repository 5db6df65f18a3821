# Two copies of EXP3.S each choose one side. Every arm keeps some weight, so it can recover.
# From `make conf`. To change the values, rename a copy and pass --config-dir.
name: dex3s
switches: 1
rate_scale: 4.0
share_scale: 0.01
