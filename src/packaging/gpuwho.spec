# `package` sets gpuwho_version, summary_line, and tree, the folder that holds the files.
Name: gpuwho
Version: %{gpuwho_version}
Release: 1
Summary: %{summary_line}
License: MIT
AutoReqProv: no

# The files are finished, and may be for another architecture.
%global __os_install_post %{nil}
%global debug_package %{nil}
%global _build_id_links none

%description
%{summary_line}

%install
cp -a "%{tree}/." "%{buildroot}"

%files
%defattr(-,root,root,-)
/usr/bin/gpuwho
/usr/lib/systemd/system/gpuwho-*.service
/usr/share/bash-completion/completions/gpuwho
/usr/share/fish/vendor_completions.d/gpuwho.fish
/usr/share/gpuwho
/usr/share/zsh/site-functions/_gpuwho
%doc /usr/share/man/man1/gpuwho.1.gz
%license /usr/share/doc/gpuwho
