# Stubs of the Vivado commands that a generated script may use. Any other command is an error.
# Each call is printed as one line, with tabs between its words. Environment variables give the run's properties.

proc log_call {args} { puts [join [linsert $args 0 CALL] \t] }
proc touch_file {path} { file mkdir [file dirname $path]; set file [open $path w]; puts $file built; close $file }

foreach command {
    add_files apply_bd_automation assign_bd_address connect_bd_intf_net connect_bd_net create_bd_cell make_wrapper
    open_run save_bd_design update_compile_order update_ip_catalog validate_bd_design wait_on_run
} { interp alias {} $command {} log_call $command }

foreach query {get_bd_cells get_bd_intf_pins get_bd_pins get_files get_runs} { proc $query {name} { return $name } }
foreach query {current_fileset current_project} { proc $query {} [list return $query] }
foreach report {report_power report_timing_summary report_utilization} {
    proc $report {args} "log_call $report {*}\$args; touch_file \[lindex \$args end\]"
}

proc create_bd_port {args} { log_call create_bd_port {*}$args; return [lindex $args end] }
proc get_bd_addr_segs {option bus} { return $bus }

# The only program that a script runs is bootgen, whose last argument is its output.
proc exec {args} { log_call exec {*}$args; touch_file [lindex $args end] }

proc get_board_parts {args} { return $::env(BOARD_PARTS) }
proc get_property {property run} { return $::env($property) }

proc set_property {key value object} {
    if {$key ne "-dict"} { set value [list $key $value] }
    foreach {key value} $value { log_call set_property $object $key $value }
}

proc create_project {force name directory option part} {
    log_call create_project $name $directory $part
    file delete -force $directory
    file mkdir $directory
    set ::project_prefix $directory/$name
}

proc create_bd_design {name} { log_call create_bd_design $name; set ::block_design $name }

proc generate_target {args} {
    log_call generate_target {*}$args
    touch_file $::project_prefix.gen/sources_1/bd/$::block_design/hw_handoff/$::block_design.hwh
}

proc launch_runs {run args} {
    log_call launch_runs $run {*}$args
    touch_file $::project_prefix.runs/$run/${::block_design}_wrapper.bit
}

set argv [lassign $argv script]
source $script
